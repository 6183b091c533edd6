"""Colour quantisation: a photograph redrawn in 16 colours."""

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_image

import fast_cluster as fc

photo = load_sample_image("china.jpg")
pixels = photo.reshape(-1, 3)

palette = fc.kmeans(pixels, 16)
redrawn = palette.centers.round().astype(np.uint8)[palette.labels].reshape(photo.shape)

Image.fromarray(np.hstack([photo, redrawn])).save("colors.png")
print(f"{palette.n_clusters} colours, off by {np.sqrt(palette.inertia / pixels.size):.0f} of 255")
