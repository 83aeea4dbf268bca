"""Makes each request of a web service a call: --requests, and the WSGI and ASGI middleware."""
