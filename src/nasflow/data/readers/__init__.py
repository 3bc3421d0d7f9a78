"""One reader for each format of images, labels and text."""
