"""A hierarchy of 178 wines by their chemistry, cut into three groups."""

from sklearn.datasets import load_wine

import fast_cluster as fc

wines = load_wine(as_frame=True).data

tree = fc.linkage(wines, "ward", standardize=True)
print(tree.cut(k=3).summary(wines[["alcohol", "color_intensity", "proline"]]))
tree.plot(k=3).figure.savefig("dendrogram.png")
