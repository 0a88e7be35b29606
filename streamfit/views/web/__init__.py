"""The dashboard, /metrics and /api/fits of a running watch."""

from streamfit.views.web.server import serve

__all__ = ["serve"]
