"""Several scripted servers for one model."""

import re
from collections import Counter, defaultdict

import pytest

import evosearch
from scripted import Raw, classifier, climbing, error, prompt_of


def urls(*servers):
    return {"base_url": [server.url for server in servers]}


def test_servers_share_the_load(serve, program_task):
    servers = [serve(climbing) for _ in range(3)]
    result = evosearch.search(program_task(servers[0], model=urls(*servers)))
    counts = [len(server.requests) for server in servers]
    assert sum(counts) == result.spent.queries == 60
    assert min(counts) >= 10


def test_a_sets_items_stay_on_one_server(serve, exemplar_task):
    servers = [serve(classifier), serve(classifier)]
    task = exemplar_task(servers[0], model=urls(*servers), arms="model-free")
    evosearch.search(task, force=True)
    homes = defaultdict(set)
    for server in servers:
        for body in server.requests:
            if body["max_tokens"] != 16:  # the probes of the context's length
                homes[tuple(re.findall(r"Text: (.*)", prompt_of(body))[:-1])].add(server.url)
    assert {len(home) for home in homes.values()} == {1}
    assert min(Counter(url for [url] in homes.values()).values()) > len(homes) / 4


@pytest.mark.parametrize("how", ["absent", "stops", "errs"])
def test_the_loss_of_one_costs_nothing(serve, program_task, how):
    def failing(body):
        if len(weak.requests) == 5 and how == "stops":
            weak.stop()
        return error(503, "overloaded") if how == "errs" else climbing(body)

    weak, sound = serve(failing), serve(climbing)
    if how == "absent":
        weak.stop()
    result = evosearch.search(program_task(sound, model=urls(weak, sound) | {"patience": 1}))
    assert (result.verdict, result.spent.queries, result.spent.failures) == ("searched", 60, 0)
    assert len(weak.requests) < 20


def test_servers_must_be_alike(serve, program_task):
    plain, vllm = serve(climbing), serve(climbing)
    listed = {"data": [{"id": "scripted", "owned_by": "vllm"}]}
    vllm.routes["/v1/models"] = lambda body: Raw(200, listed)
    with pytest.raises(evosearch.TaskError, match="different kinds"):
        evosearch.search(program_task(plain, model=urls(plain, vllm)))


def test_a_proxy_whose_server_is_gone_is_passed_over(serve, program_task):
    gone, working = serve(lambda body: error(404, "no such route")), serve(climbing)
    task = program_task(gone, model={"base_url": [gone.url, working.url]})
    assert evosearch.search(task, force=True).spent.queries == len(working.requests) == 60
