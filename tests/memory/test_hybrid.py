import asyncio

import pytest

from stateward.errors import InvalidInput, Unreachable
from stateward.memory import Memory
from tests.memory import minilm
from tests.memory.labelled import FACTS
from tests.models.provider import Provider, error, raw


@pytest.fixture(scope="module")
def embed():
    try:
        files = minilm.download()
    except Exception as problem:  # the hub's client raises its HTTP library's errors too
        pytest.skip(f"{minilm.MODEL} cannot be downloaded: {problem}")
    return minilm.embedder(*files)


@pytest.fixture
def provider(monkeypatch):
    with Provider() as provider:
        provider.point(monkeypatch)
        yield provider


def serving(embed):
    def respond(body):
        data = [
            {"index": index, "embedding": [float(number) for number in vector]}
            for index, vector in enumerate(embed(body["input"]))
        ]
        return raw({"data": data[::-1]})

    return respond


def pets(texts):
    return [[float("cat" in t or "kitten" in t), float("dog" in t), 0.1] for t in texts]


async def fill(client, texts):
    for text in texts:
        await Memory().scope(client, "acme").add(text, by="sam")


async def best(client, embed, query):
    return (await Memory(embed=embed).scope(client, "acme").search(query))[0].text


async def test_hybrid_search_finds_paraphrases_and_keeps_exact_matches(client, embed):
    await fill(client, [fact for fact, *_ in FACTS])
    hits = {}
    for search, model in [("full-text", None), ("hybrid", embed)]:
        notes = Memory(embed=model).scope(client, "acme")
        for column, wording in [(1, "same words"), (2, "other words")]:
            found = [[f.text for f in await notes.search(row[column])] for row in FACTS]
            hits[search, wording] = [
                sum(row[0] in texts[:top] for row, texts in zip(FACTS, found, strict=True))
                for top in (1, 5)
            ]
    print(f"\nfound first, and in the top five, of {len(FACTS)}: {hits}")
    assert hits["full-text", "same words"][0] >= 29
    assert hits["hybrid", "same words"][0] >= 29
    assert hits["hybrid", "other words"][1] >= 26


async def test_an_openai_compatible_endpoint_embeds_each_fact_once(client, embed, provider):
    provider.respond = serving(embed)
    facts = [fact for fact, *_ in FACTS[:8]]
    await fill(client, facts)
    assert await best(client, "openai:minilm", "which foods must we avoid?") == facts[0]
    assert await best(client, "openai:minilm", "water dripping from machinery") == facts[7]
    sent = [text for request in provider.requests for text in request.body["input"]]
    assert [sent.count(fact) for fact in facts] == [1] * 8
    request = provider.requests[0]
    assert (request.path, request.body["model"]) == ("/v1/embeddings", "minilm")
    assert request.headers["authorization"] == "Bearer scripted-openai-key"


async def test_search_survives_another_model_even_under_the_same_name(client, provider):
    await fill(client, ["a cat", "a dog"])
    models = [
        pets,
        lambda texts: [vector[1:] + vector[:1] for vector in pets(texts)],
        lambda texts: [vector * 2 for vector in pets(texts)],
        pets,
    ]
    for model in models:
        provider.respond = serving(model)
        (first, *_) = await Memory(embed="openai:m").scope(client, "acme").search("kitten")
        assert (first.text, first.score) == ("a cat", 0.7)


async def test_first_searches_at_once_agree_and_a_vector_of_zeros_is_near_nothing(client, connect):
    await fill(client, ["a cat", "a stone"])

    def model(texts):
        return [[0, 0, 0] if "stone" in text else pets([text])[0] for text in texts]

    scopes = [Memory(embed=model).scope(each, "acme") for each in (client, connect())]
    for found in await asyncio.gather(*(each.search("kitten") for each in scopes * 3)):
        assert [(fact.text, fact.score) for fact in found] == [("a cat", 0.7)]


async def test_a_search_that_fails_midway_keeps_the_vectors_that_it_made(client):
    await fill(client, [f"dog {number}" for number in range(39)] + ["a cat"])
    sizes = []

    async def flaky(texts):
        sizes.append(len(texts))
        if len(sizes) == 3:
            raise ConnectionError("down")
        return pets(texts)

    with pytest.raises(ConnectionError):
        await best(client, flaky, "kitten")
    assert await best(client, flaky, "kitten") == "a cat"
    assert sizes == [2, 32, 10, 2, 10]


async def test_a_fact_forgotten_while_it_is_embedded_gets_no_vector(client, ledger):
    await fill(client, ["a cat"])

    async def forgetful(texts):
        if "a cat" in texts:
            await Memory().scope(client, "acme").clear()
        return pets(texts)

    assert await Memory(embed=forgetful).scope(client, "acme").search("kitten") == []
    with ledger.engine.connect() as connection:
        assert connection.exec_driver_sql("SELECT * FROM stateward_fact_vectors").all() == []


async def test_a_failing_endpoint_is_an_error_without_the_key_and_loses_no_fact(client, provider):
    provider.respond = lambda body: error(401, "Bad key scripted-openai-key")
    notes = Memory(embed="openai:m").scope(client, "acme")
    await notes.add("a cat", by="sam")
    with pytest.raises(Unreachable, match=r"HTTP 401.*Bad key \[redacted\]"):
        await notes.search("cat")
    assert len(await notes.list()) == 1


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ([[1.0]], "1 vectors for 2 texts"),
        ([0.5, 0.5], "a list of numbers for each text"),
        ([[1.0], [1.0, 2.0]], "differ in length"),
        ([[1.0] * 16_001] * 2, "more than 16,000"),
        ([[1.0], [float("nan")]], "not finite"),
    ],
)
async def test_unusable_vectors_are_refused_by_cause(client, given, cause):
    with pytest.raises(InvalidInput, match=cause):
        await best(client, lambda texts: given, "cat")
