"""The input of one row, which every contender receives unchanged."""

import hashlib
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Job(SimpleNamespace):
    """Arrays and scalar parameters by name, such as `Job(X=rows, k=8)`."""

    #: The rows' weights, which contenders that take none leave out.
    weights: Array | None = None

    def save(self, path: Path) -> None:
        np.savez(path, **vars(self))

    @classmethod
    def load(cls, path: Path) -> "Job":
        with np.load(path) as stored:
            return cls(**{name: v if v.ndim else v.item() for name, v in stored.items()})

    def fingerprint(self) -> str:
        """Identify the contents, so that nothing stored is reused for another input."""
        digest = hashlib.sha256()
        for name, value in sorted(vars(self).items()):
            array = np.ascontiguousarray(value)
            digest.update(f"{name} {array.dtype} {array.shape}".encode())
            digest.update(array.view(np.uint8).data)
        return digest.hexdigest()[:20]


def sparse_job(X: Any, **parameters: Any) -> Job:
    """A job on a CSR matrix, which :func:`sparse_rows` puts together again."""
    return Job(data=X.data, indices=X.indices, indptr=X.indptr, width=X.shape[1], **parameters)


def sparse_rows(job: Job) -> Any:
    from scipy.sparse import csr_matrix

    return csr_matrix((job.data, job.indices, job.indptr), (len(job.indptr) - 1, job.width))
