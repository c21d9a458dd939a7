"""The benchmark of the CTGAN paper (Xu et al. 2019), open to any method and any table."""
