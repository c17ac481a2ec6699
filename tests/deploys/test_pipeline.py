from tests.deploys.pipeline import Pipeline


async def test_deploys_and_a_rollback_under_traffic_leave_only_the_misfits_behind(client, url, processes, clock):
    await Pipeline(client, url, processes, clock, deploys=2, rollbacks=1, sleepers=50).run()
