"""Reading the replies of `recall`."""


def texts(client, query, **arguments):
    return [item["text"] for item in client.call("recall", query=query, **arguments)["items"]]
