import asyncio

from stateward import Agent, App
from stateward.core.messages import Reply
from stateward.models import ModelFault


class Scripted:
    """Streams half an answer and fails, then streams a whole one. It waits to be read."""

    name = "scripted"

    def __init__(self):
        self.attempts, self.read = 0, asyncio.Queue()

    async def complete(self, request, on_text=None):
        self.attempts += 1
        words = ["zebra ", "wrong "] if self.attempts == 1 else ["zebra ", "is ", "right"]
        for word in words:
            on_text(word)
            await self.read.get()
        if self.attempts == 1:
            raise ModelFault("stream_error", "broke", retryable=True)
        return Reply("".join(words))


async def test_a_stream_is_live_resumes_without_gaps_and_takes_back_a_failed_attempt(env):
    model, events = Scripted(), []
    async with env.worker(App(Agent("a", model=model, stream=True))), asyncio.timeout(90):
        run = await env.client.start("a", "go", by="sam", conversation=True)
        text = ""
        while text != "zebra is right":
            # A new connection for every event.
            async for event in env.client.run(run.id).stream(after=events[-1].seq if events else 0):
                events.append(event)
                text = "" if event.kind == "superseded" else text + event.text
                if event.kind == "text":
                    model.read.put_nowait(None)
                break
        await run.reply()
        history = await env.temporal.get_workflow_handle(run.id).fetch_history()
        await run.close(by="sam")
        whole = [event async for event in run.stream()]
    assert whole[: len(events)] == events
    assert [e.text or e.kind for e in whole if e.kind != "entry"] == [
        "zebra ",
        "wrong ",
        "superseded",
        "zebra ",
        "is ",
        "right",
    ]
    assert [e.entry for e in whole if e.entry] == await run.journal()
    assert not any(b"zebra" in event.SerializeToString() for event in history.events)
