"""NATS's own Python client, for what neither scapctl nor an agent would send."""

import asyncio
import json
import ssl
import threading
from queue import Queue

import nats

from support.accounts import PATIENCE


class RawClient:
    """A context manager. It has a member's credentials, and only their rights."""

    def __init__(self, fleet, name):
        self.fleet, self.name = fleet, name
        self.errors, self.messages = Queue(), Queue()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._calls = 0

    def __enter__(self):
        path = self.fleet.credentials(self.name)
        text = path.read_text()
        tls = ssl.create_default_context(cadata=text[text.index("-----BEGIN CERT") :])

        async def note(error):
            self.errors.put(str(error))

        self._thread.start()
        self.connection = self._run(
            nats.connect(
                f"tls://{self.fleet.address}",
                tls=tls,
                user_credentials=str(path),
                allow_reconnect=False,
                connect_timeout=PATIENCE,
                error_cb=note,
            )
        )
        return self

    def __exit__(self, *_):
        self._run(self.connection.close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(PATIENCE)

    def subscribe(self, subject):
        async def keep(message):
            self.messages.put(message)

        self._run(self.connection.subscribe(subject, cb=keep))
        self._run(self.connection.flush(PATIENCE))

    def publish(self, subject, body=b"", reply="", headers=None):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self._run(self.connection.publish(subject, data, reply, headers))

    def next_message(self):
        return self.messages.get(timeout=PATIENCE)

    def next_error(self):
        return self.errors.get(timeout=PATIENCE).lower()

    def send(self, sensor, right, body):
        """As a user. Returns the reply subject."""
        if not self._calls:
            self.subscribe(f"scap.answer.{self.name}.>")
        self._calls += 1
        reply = f"scap.answer.{self.name}.raw.{self._calls}.{sensor}"
        self.publish(f"scap.ask.{sensor}.{right}.{self.name}", body, reply)
        return reply

    def ending(self, reply):
        while True:
            message = self.next_message()
            if message.subject == reply and "Scap-Last" in message.headers:
                return json.loads(message.data)

    def ask(self, sensor, right, body):
        return self.ending(self.send(sensor, right, body))

    def answer(self, request, parts, data, is_last=False):
        """As an agent."""
        headers = {"Scap-Parts": str(parts)} | ({"Scap-Last": "1"} if is_last else {})
        self.publish(request.reply, data, headers=headers)
