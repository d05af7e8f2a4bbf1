"""The API under /api/v1: the commands' answers, with their options as query parameters."""
