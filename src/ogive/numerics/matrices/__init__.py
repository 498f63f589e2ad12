"""Design matrices: dense, sparse, with coded categories or on a GPU, behind one interface."""
