"""Take a sweep of an InfiniBand subnet. `audit.subnet` judges it."""
