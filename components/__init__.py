"""The pipelines' container components. Each calls a hidden subcommand of `nasflow`.

Their image is a placeholder: the pipelines replace it with a run parameter. `--` comes before the arguments because
a spec may start with YAML's `---`.
"""

IMAGE = "nasflow"
