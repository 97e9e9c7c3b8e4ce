"""What an application asks for reaches a provider of another dialect, and the answer comes back."""

import json

import pytest
from pydantic import BaseModel, Field

from harness.agents import PNG, each_translation
from harness.gateway import streamed_or_not
from harness.process import http


class Stop(BaseModel):
    city: str
    nights: int = Field(ge=1)


class Trip(BaseModel):
    stops: list[Stop]
    note: str | None


def last_request(mock):
    return http.get(f"{mock.url}/mock/last").json()["body"]


def has_image(request):
    """The GigaChat mock refuses an attachment that was not uploaded."""
    return PNG in json.dumps(request) or bool(request["messages"][-1].get("attachments"))


@streamed_or_not
@each_translation
def test_text_usage_and_the_token_limit(start_vendor, start_agent, client, kind, stream):
    mock = start_vendor(kind)
    agent = start_agent(client, [mock.entry], stream)
    answer = agent.say("word " * 80).ask(system="Be brief.")
    assert (answer.text, answer.stop) == (f"Hello from {kind}.", "done")
    total, cached, output = answer.usage
    assert (total > 100, cached, output) == (True, total // 4, 3)
    request = last_request(mock)
    assert request["model"] == "test-model"
    assert request.get("system", request["messages"][0]["content"]) == "Be brief."

    tools = [agent.tool("read")]
    agent.give([(agent.say("Read.").ask(tools=tools).calls[0], "word " * 80)])
    cut = agent.ask(tools=tools, **{agent.limit: 16})
    assert (cut.stop, cut.usage[2], len(cut.text.split())) == ("length", 16, 16)


@streamed_or_not
@each_translation
def test_structured_output(start_vendor, start_agent, client, kind, stream):
    agent = start_agent(client, [start_vendor(kind).entry], stream)
    trip = agent.say("Plan it.").ask(output=Trip).parsed
    assert trip == Trip(stops=[Stop(city="example", nights=1)], note="example")


@each_translation
def test_images(start_vendor, start_agent, client, kind):
    mock = start_vendor(kind)
    agent = start_agent(client, [mock.entry])
    content = [{"type": agent.text_type, "text": "What is this?"}, dict(agent.image)]
    assert agent.say(content).ask().text == f"Hello from {kind}."
    assert has_image(last_request(mock))

    agent.history.clear()
    tools = [agent.tool("screenshot")]
    agent.give([(agent.say("Look.").ask(tools=tools).calls[0], content)])
    assert not has_image(last_request(mock))
    assert "What is this?" in agent.ask(tools=tools).text
    assert has_image(last_request(mock))


def test_each_image_for_gigachat_is_attached_to_its_own_turn(start_vendor, start_agent):
    mock = start_vendor("gigachat")
    agent = start_agent("chat", [mock.entry])
    for _ in range(3):
        agent.say([{"type": agent.text_type, "text": "And this?"}, dict(agent.image)]).ask()
    attached = [it["attachments"] for it in last_request(mock)["messages"] if it["role"] == "user"]
    assert len({file for [file] in attached}) == 3


def test_a_chat_stream_has_usage_only_when_asked(start_vendor, start_agent):
    agent = start_agent("chat", [start_vendor("anthropic").entry]).say("Hi")
    chunks = agent.client.chat.completions.create(model="any", messages=agent.history, stream=True)
    assert {(len(it.choices), it.usage) for it in chunks} == {(1, None)}


def test_stop_sequences(start_vendor, start_agent):
    claude = start_vendor("anthropic")
    start_agent("chat", [claude.entry]).say("Hi").ask(stop="END")
    assert last_request(claude)["stop_sequences"] == ["END"]


@pytest.mark.parametrize(
    ("client", "kind", "options", "dropped"),
    [
        ("chat", "anthropic", {"n": 1, "presence_penalty": 0, "store": False, "seed": 7}, "seed"),
        ("messages", "openai", {"cache_control": {"type": "ephemeral"}}, "cache_control"),
        ("responses", "anthropic", {"include": ["reasoning.encrypted_content"]}, "include"),
    ],
)
def test_a_hint_is_dropped_and_reported(start_vendor, start_agent, client, kind, options, dropped):
    agent = start_agent(client, [start_vendor(kind).entry])
    agent.say("Hi").ask()
    assert "x-llmroute-adapted" not in agent.headers
    assert agent.say("Again").ask(**options).text == f"Hello from {kind}."
    assert agent.headers["x-llmroute-adapted"] == f"dropped={dropped}"
