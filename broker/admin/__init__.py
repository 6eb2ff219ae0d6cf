"""The HTTP side: the JSON API, metrics and the console.

A start loads `listener`, and `https` if the port has TLS. At the first caller it loads `app`, which
checks each request with `guards` and `token`, and passes it to one of `routes`. Routes read
requests and find the broker's parts with `exchange`, and shape answers with `views`. The work
behind some is in `records/`, `queues/`, `coordinators` and `backup`. `console/` holds the pages;
begin at its `main.js`.
"""
