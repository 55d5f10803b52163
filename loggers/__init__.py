"""Logger fragments, installed as `plasticine._loggers`."""
