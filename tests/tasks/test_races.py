"""Concurrent processes that update the relay file and the ledger."""

import multiprocessing
import random
import time
from collections import Counter

from harnessd.model.tasks import Task
from harnessd.relay import lease
from harnessd.relay.state import RelayChain, get_relay_store
from harnessd.support.errors import HarnessError
from harnessd.tasks import mutations
from harnessd.tasks.store import get_ledger_store

FORK_CONTEXT = multiprocessing.get_context("fork")


def serve_lease_claims(root, connection):
    """Claim the lease for each token from `connection`, and send back its id or the error."""
    while (token := connection.recv()) is not None:
        try:
            with get_relay_store(root).edit_value() as relay:
                response = lease.claim_lease(relay.require_active_chain(), token).lease
        except HarnessError as error:
            response = str(error)
        connection.send(response)


def test_claim_lease_by_twenty_concurrent_processes_gives_one_holder(tmp_path):
    pipes = [FORK_CONTEXT.Pipe() for _ in range(20)]
    processes = [
        FORK_CONTEXT.Process(
            target=serve_lease_claims, args=(tmp_path, child_connection), daemon=True
        )
        for _, child_connection in pipes
    ]
    for process in processes:
        process.start()
    try:
        for round_index in range(200):
            with get_relay_store(tmp_path).edit_value() as relay:
                relay.chains = [
                    chain := RelayChain(id="c", tasks=[], lease_minutes=30, max_generations=3)
                ]
                if scenario := round_index % 3:  # in rotation: never held, offered, expired
                    lease.claim_lease(chain)
                token = lease.offer_lease(chain, 60) if scenario == 1 else ""
                if scenario == 2:
                    chain.holder.expires = chain.created
            for parent_connection, _ in random.sample(pipes, len(pipes)):
                parent_connection.send(token)
            responses = Counter(parent_connection.recv() for parent_connection, _ in pipes)
            updated_chain = get_relay_store(tmp_path).read_value().active_chain
            expected_error = (
                f"Generation {len(updated_chain.generations)} holds the lease. "
                "End your turn, and change nothing."
            )
            assert responses == {updated_chain.holder.lease: 1, expected_error: 19}
            assert len(updated_chain.generations) == len(chain.generations) + 1
    finally:
        for process in processes:
            process.kill()
            process.join()


def add_tasks_until_killed(root, connection):
    while True:
        with get_ledger_store(root).edit_value() as ledger:
            task = mutations.add_task(
                ledger,
                Task(
                    id=mutations.generate_task_id(ledger),
                    title="x" * 999,
                    state="planned",
                    acceptance_command="true",
                ),
            )
        connection.send(task.id)


def test_ledger_with_killed_writers_stays_valid_and_loses_no_task(tmp_path):
    parent_connection, child_connection = FORK_CONTEXT.Pipe()
    acknowledged_ids = []
    for _ in range(60):
        writers = [
            FORK_CONTEXT.Process(
                target=add_tasks_until_killed, args=(tmp_path, child_connection), daemon=True
            )
            for _ in range(2)
        ]
        for writer in writers:
            writer.start()
        acknowledged_ids.append(parent_connection.recv())
        time.sleep(random.uniform(0, 0.01))
        for writer in writers:
            writer.kill()
            writer.join()
        while parent_connection.poll():
            acknowledged_ids.append(parent_connection.recv())
        assert set(acknowledged_ids) <= {
            task.id for task in get_ledger_store(tmp_path).read_value().tasks
        }
    assert len(set(acknowledged_ids)) == len(acknowledged_ids)
    with get_ledger_store(tmp_path).edit_value() as ledger:
        ledger.tasks.pop()
    assert [path.name for path in (tmp_path / ".harnessd").iterdir()] == ["tasks.json"]
