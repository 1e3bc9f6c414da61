"""What PyTorch's tensors count for in a memory cache."""

import pytest
from jitstash import MemoryCache


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("layout", ["strided", "sparse_coo", "sparse_csr", "sparse_csc", "_mkldnn"])
@pytest.mark.large
def test_a_tensor_of_any_layout_counts_its_values_and_indices(layout):
    torch = pytest.importorskip("torch")
    dense, cache = torch.ones(500, 500), MemoryCache()
    if layout.startswith("sparse"):
        # The conversion's indices can be a view of more.
        cache["key"] = dense.to_sparse(layout=getattr(torch, layout)).clone()
    elif layout == "strided":
        cache["key"] = dense[0]
    elif torch.backends.mkldnn.is_available():
        cache["key"] = dense.to_mkldnn()
    else:
        pytest.skip("this PyTorch has no oneDNN")
    megabytes = {"sparse_coo": 5, "sparse_csr": 3, "sparse_csc": 3}.get(layout, 1)
    assert cache.nbytes == pytest.approx(megabytes * 10**6, rel=0.01)
