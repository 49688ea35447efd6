"""A Celery app whose client is built before the pool forks. Its broker is a folder."""

import os

from celery import Celery

from assign.sdk import Client

KEY, FOLDER = os.environ["EXPERIMENT"], os.environ["BROKER_FOLDER"]

app = Celery(broker="filesystem://")
app.conf.worker_enable_remote_control = False
app.conf.worker_prefetch_multiplier = 0
app.conf.broker_transport_options = {
    "data_folder_in": FOLDER,
    "data_folder_out": FOLDER,
    "control_folder": f"{FOLDER}-control",
    "polling_interval": 0.01,
}
client = Client(os.environ["URL"], os.environ["TOKEN"], start_timeout=20)


@app.task(name="buy")
def buy(user):
    client.assign(KEY, user)
    client.track(user, "purchase", experiment=KEY)


if __name__ == "__main__":
    for number in range(20):
        buy.delay(f"user-{number}")
