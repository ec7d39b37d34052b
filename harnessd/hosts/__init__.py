"""Host adapters, which decode payloads and encode responses. They contain no policy."""
