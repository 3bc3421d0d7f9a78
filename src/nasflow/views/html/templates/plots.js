// Draws each plot when it comes near the screen, and again when its specification changes.
const MANY_POINTS = 1500; // More points than this are drawn on a canvas, which is quicker than SVG.
const ZOOMS = ["zoom_x", "zoom_y"];
const pause = () => new Promise((resume) => setTimeout(resume));
let drawn = Promise.resolve(); // Plots are drawn one at a time, so that the browser can show each and take input.

customElements.define("vega-plot", class extends HTMLElement {
  static observedAttributes = ["spec"];
  drawing = Promise.resolve();

  connectedCallback() {
    this.observer = new IntersectionObserver((entries) => {
      this.isNear = entries.at(-1).isIntersecting;
      this.schedule();
    }, { rootMargin: "200px" });
    this.observer.observe(this);
    for (const type of ["touchstart", "touchmove"]) this.addEventListener(type, this.pinch, { passive: false });
  }

  disconnectedCallback() {
    this.observer.disconnect();
    this.drawing.then(() => this.embedded?.finalize());
  }

  attributeChangedCallback() {
    this.isStale = true;
    this.schedule();
  }

  schedule() {
    if (!this.isStale || !this.isNear) return;
    this.isStale = false;
    this.drawing = drawn = drawn.then(pause).then(() => this.draw()).catch(reportError);
  }

  async draw() {
    const { datasets, ...spec } = JSON.parse(this.getAttribute("spec"));
    const points = datasets.series.reduce((sum, series) => sum + series.x.length, 0);
    const renderer = points > MANY_POINTS ? "canvas" : "svg";
    const form = JSON.stringify(spec) + renderer;
    if (form === this.form) return this.embedded.view.data("series", datasets.series).resize().runAsync();
    const zooms = this.embedded ? ZOOMS.map((name) => [name, this.embedded.view.signal(name)]) : [];
    this.embedded?.finalize();
    const size = { width: "container", height: "container", autosize: { type: "fit", contains: "padding" } };
    // With `ast`, Vega interprets its expressions, since the page's policy forbids eval.
    this.embedded = await vegaEmbed(this, { ...spec, ...size, datasets }, { renderer, ast: true, actions: false });
    this.form = form;
    for (const [name, domain] of zooms) this.embedded.view.signal(name, domain);
    await this.embedded.view.runAsync();
  }

  // Vega zooms only by the wheel, so a pinch is passed on as a turn of the wheel.
  pinch(event) {
    if (event.touches.length !== 2) return;
    event.preventDefault();
    const [a, b] = event.touches, gap = Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
    const middle = { clientX: (a.clientX + b.clientX) / 2, clientY: (a.clientY + b.clientY) / 2 };
    if (event.type === "touchmove" && gap && this.gap) {
      const deltaY = 1000 * Math.log(this.gap / gap);
      const wheel = new WheelEvent("wheel", { ...middle, deltaY, ctrlKey: true, bubbles: true });
      document.elementFromPoint(middle.clientX, middle.clientY)?.dispatchEvent(wheel);
    }
    this.gap = gap;
  }
});

// Printing does not wait for timers, so the plots that were never seen are drawn without the queue.
addEventListener("beforeprint", () => document.querySelectorAll("vega-plot").forEach((plot) => plot.embedded || plot.draw()));
