"""Reading R's cases."""

import fast_cluster as fc


def reference_metric(case):
    if case["metric"] != "gower":
        return case["metric"]
    types = ["nominal" if kind == "symmetric_binary" else kind for kind in case["types"]]
    return fc.Gower(types, case["weights"])
