"""Each module here exposes a `router`, which `create_api` includes.

FastAPI derives the OpenAPI `operationId` from a route's `name`, which defaults to the function
name. Clients see that id, so set `name` when you rename a route function.
"""
