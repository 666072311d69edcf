"""A server for SpamAssassin's spamd protocol.

One process opens the sockets (`server`) and handles all `connections`, but never parses mail. Its `pool`
dispatches each request to a `worker` process, which runs one of the `handlers` within `resource_limits`.
`protocol` parses requests and formats replies.
"""
