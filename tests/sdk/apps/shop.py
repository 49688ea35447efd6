"""A web app whose client is built before gunicorn forks, with an event already queued."""

import os

from flask import Flask

from assign.sdk import Client, sender

KEY = os.environ["EXPERIMENT"]

# A loaded machine can stall for longer than the default waits.
sender.FLUSH_PATIENCE_SECONDS = sender.LAST_REPORT_SECONDS = 20

app = Flask(__name__)
client = Client(
    os.environ["URL"], os.environ["TOKEN"], name="shop", poll_seconds=0.05, start_timeout=20
)
client.track("master", "start", experiment=KEY)


@app.get("/look")
def look():
    return {"pid": os.getpid(), "reason": client.assign(KEY, "visitor", expose=False).reason}


@app.post("/buy/<user>")
def buy(user):
    group = client.assign(KEY, user).group
    client.track(user, "purchase", 10, experiment=KEY)
    return {"group": group}
