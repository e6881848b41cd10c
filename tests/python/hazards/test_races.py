"""Finishing order, shared generators and shared tensors, and their innocent lookalikes."""

import pytest
from hazard_programs import assert_reported, assert_silent, assert_warned, run_program

ORDER, GENERATOR, TENSOR = "order that they were finished", "drawn from by", "written by several"
PRODUCERS = """
ready = {}
def produce(me):
    for i in range(me, 6, 2):
        ready.put((i, load(i)))
for me in range(2):
    {}(target=produce, args=(me,)).start()
"""
THREADS = PRODUCERS.format("queue.Queue(2)", "threading.Thread")
CONSUMER = """
for _ in range(6):
    i, batch = ready.get()  # here
    learn(batch)
"""
FUTURES = """
pool = ThreadPoolExecutor(3)
futures = {pool.submit(load, i): i for i in range(6)}
"""
DRAWERS = """
rng = {}
def augment(i):
    return data[i] + {}  # here
with ThreadPoolExecutor(2) as pool:
    learn(torch.stack(list(pool.map(augment, range(6)))))
"""
WORKERS = """
jobs, out = queue.Queue(), [None] * 6
for i in [*range(6), None, None]:
    jobs.put(i)
def work(me):
    while (i := jobs.get()) is not None:{}
        {}
        time.sleep(0.01)
in_threads(work)
learn(torch.stack(out))
"""
GUILTY = {
    "queue": (ORDER, THREADS + CONSUMER),
    "SimpleQueue": (ORDER, PRODUCERS.format("queue.SimpleQueue()", "threading.Thread") + CONSUMER),
    "processes": (
        ORDER,
        PRODUCERS.format("multiprocessing.Queue()", "multiprocessing.Process").replace(
            "load(i)", "load(i).tolist()"
        )
        + CONSUMER,
    ),
    "through a generator": (
        ORDER,
        THREADS
        + """
def batches():
    for _ in range(6):
        yield ready.get()[1]  # here
for step, batch in enumerate(batches()):
    learn(batch)
""",
    ),
    "iterable dataset": (
        ORDER,
        THREADS
        + """
class Arrivals(IterableDataset):
    def __iter__(self):
        for _ in range(6):
            yield ready.get()  # here
list(DataLoader(Arrivals(), batch_size=2))
""",
    ),
    "as_completed": (
        ORDER,
        FUTURES + "for future in as_completed(futures):  # here\n    learn(future.result())",
    ),
    "collected": (
        ORDER,
        FUTURES
        + """
rows = [future.result() for future in as_completed(futures)]  # here
for batch in DataLoader(torch.stack(rows), batch_size=2):
    learn(batch)
""",
    ),
    "dictionary's order": (
        ORDER,
        FUTURES
        + """
rows = {}
for future in as_completed(futures):  # here
    rows[futures[future]] = future.result()
learn(torch.stack(list(rows.values())))
""",
    ),
    "summed": (
        ORDER,
        FUTURES + "sum(net(f.result()) for f in as_completed(futures)).backward()  # here",
    ),
    "wait": (
        ORDER,
        FUTURES
        + "done, _ = wait(futures)  # here\nfor future in done:\n    learn(future.result())",
    ),
    "imap_unordered": (
        ORDER,
        """
with ThreadPool(2) as pool:
    for batch in pool.imap_unordered(load, range(6)):  # here
        learn(batch)
""",
    ),
    "asyncio": (
        ORDER,
        """
async def main():
    for batch in asyncio.as_completed([asyncio.to_thread(load, i) for i in range(3)]):  # here
        learn(await batch)
asyncio.run(main())
""",
    ),
    "shared list": (
        ORDER,
        """
rows = []
def read(i):
    rows.append(load(i))
threads = [threading.Thread(target=read, args=(i,)) for i in range(3)]
for thread in threads:
    thread.start()  # here
for thread in threads:
    thread.join()
learn(torch.stack(rows))
""",
    ),
    "list as an argument": (
        ORDER,
        """
def read(i, into):
    into.append(load(i))
def main():
    rows = []
    with ThreadPoolExecutor(2) as pool:
        for i in range(4):
            pool.submit(read, i, rows)  # here
    learn(torch.stack(rows))
main()
""",
    ),
    "callback": (
        ORDER,
        """
rows, pool = [], ThreadPool(2)
for i in range(4):
    pool.apply_async(load, (i,), callback=rows.append)  # here
pool.close()
pool.join()
learn(torch.stack(rows))
""",
    ),
    "Random": (GENERATOR, DRAWERS.format("random.Random(1)", "rng.gauss(0, 1)")),
    "Generator": (GENERATOR, DRAWERS.format("np.random.default_rng(1)", "rng.normal()")),
    "RandomState": (GENERATOR, DRAWERS.format("np.random.RandomState(1)", "rng.rand()")),
    "torch.Generator": (
        GENERATOR,
        DRAWERS.format("torch.Generator().manual_seed(1)", "torch.rand(2, generator=rng)"),
    ),
    "tensor under a lock": (
        TENSOR,
        """
total, lock = torch.zeros(2), threading.Lock()
def add(me):
    with lock:
        total.add_(data[me])  # here
in_threads(add)
""",
    ),
    "gradients": (
        TENSOR,
        """
def step(me):
    net(data[me]).sum().backward()  # here
in_threads(step, 3)
""",
    ),
    "running statistics": (
        TENSOR,
        """
norm = torch.nn.BatchNorm1d(2)
def forward(me):
    norm(data + me)  # here
in_threads(forward)
""",
    ),
    "dealt work": (
        "which thread got the item",
        WORKERS.format("", "out[i] = data[i] + np.random.rand()  # here"),
    ),
    "dealt work in PyTorch": (
        "which thread got the item",
        WORKERS.format("  # here", "out[i] = data[i] + torch.rand(2)"),
    ),
    "hogwild": (
        "several processes",
        """
net.share_memory()
both = multiprocessing.Barrier(2)
def train():
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
    for _ in range(2):
        optimizer.step()  # here
        both.wait()
children = [multiprocessing.Process(target=train) for _ in range(2)]
[child.start() for child in children]
[child.join() for child in children]
""",
    ),
}
INNOCENT = {
    "logger's thread": """
lines = queue.Queue()
def write_log():
    with open(os.devnull, "w") as log:
        while (line := lines.get()) is not None:
            log.write(f"{time.time()} {line}")
logger = threading.Thread(target=write_log)
logger.start()
in_threads(lambda me: lines.put(f"read {me}"))
learn(data)
lines.put("trained")
lines.put(None)
logger.join()
""",
    "one producer": THREADS.replace("range(2)", "range(1)").replace("6, 2", "6") + CONSUMER,
    "one after the other": """
ready = queue.Queue()
for me in range(6):
    in_threads(lambda _: ready.put((me, data[me])), 1)
"""
    + CONSUMER,
    "stored by index": THREADS
    + """
rows = [None] * 6
for _ in range(6):
    i, row = ready.get()
    rows[i] = row
for row in rows:
    learn(row)
""",
    "reorder buffer": THREADS
    + """
early = {}
for wanted in range(6):
    while wanted not in early:
        i, row = ready.get()
        early[i] = row
    learn(early.pop(wanted))
""",
    "heap": THREADS
    + """
heap, wanted = [], 0
for _ in range(6):
    heapq.heappush(heap, ready.get())
    while heap and heap[0][0] == wanted:
        learn(heapq.heappop(heap)[1])
        wanted += 1
""",
    "sorted": FUTURES
    + """
pairs = [(futures[f], f.result()) for f in as_completed(futures)]
for _, row in sorted(pairs, key=lambda pair: pair[0]):
    learn(row)
""",
    "sorted in place": """
def numbered(i):
    return i, load(i)
with ThreadPool(2) as pool:
    pairs = list(pool.imap_unordered(numbered, range(6)))
pairs.sort(key=lambda pair: pair[0])
learn(torch.stack([row for _, row in pairs]))
""",
    "looked up": FUTURES
    + """
rows = {futures[f]: f.result() for f in as_completed(futures)}
learn(torch.stack([rows[i] for i in range(6)]))
""",
    "progress": FUTURES
    + """
for count, future in enumerate(as_completed(futures)):
    future.result()
    print(count, futures[future])
wait(futures)
learn(torch.stack([future.result() for future in futures]))
""",
    "counted": """
pool = ThreadPoolExecutor(2)
total = sum(f.result() for f in as_completed([pool.submit(len, data) for _ in range(3)]))
learn(data / total)
""",
    "a list each": """
def read(i, into):
    into.append(load(i))
parts = [[], []]
with ThreadPoolExecutor(2) as pool:
    for i, part in enumerate(parts):
        pool.submit(read, i, part)
learn(torch.stack(parts[0] + parts[1]))
""",
    "global generators": DRAWERS.format("None", "np.random.rand() + random.random()"),
    "a generator each": DRAWERS.format("None", "np.random.default_rng(i).normal()"),
    "one worker": DRAWERS.format("random.Random(1)", "rng.random()").replace("or(2)", "or(1)"),
    "shared jitter": """
rng = random.Random(0)
in_threads(lambda me: time.sleep(rng.random() / 1000))
""",
    "handed over": """
rng, total = np.random.default_rng(0), torch.zeros(2)
def add(me):
    total.add_(rng.normal())
add(0)
in_threads(add, 1)
add(0)
with ThreadPoolExecutor(2) as pool:
    for me in range(3):
        pool.submit(add, me).result()
learn(total)
""",
    "request and reply": """
total, asked, answered = torch.zeros(2), queue.Queue(), queue.SimpleQueue()
def serve():
    while asked.get():
        answered.put(total.mul_(2))
threading.Thread(target=serve).start()
for _ in range(3):
    total.add_(1)
    asked.put(True)
    answered.get()
asked.put(False)
""",
    "rows shared out": """
rows, count = torch.zeros(2, 2), torch.zeros((), dtype=torch.int64)
def fill(me):
    rows[me] += data[me]
    count.add_(1)
in_threads(fill)
learn(rows)
""",
    "dealt work with jitter": WORKERS.format(
        "", "out[i] = load(i); time.sleep(random.random() / 99)"
    ),
    "dealt work with seeds": WORKERS.format(
        "", "torch.manual_seed(i); np.random.seed(i); out[i] = torch.rand(2) + np.random.rand()"
    ),
}
SUSPECTED = {
    "unknown use": FUTURES
    + "for future in as_completed(futures):  # here\n    os.environ.get(str(future.result()))",
    "argsort": FUTURES
    + """
done = list(as_completed(futures))  # here
order = np.argsort([futures[future] for future in done])
learn(torch.stack([future.result() for future in done])[order])
""",
    "polled": """
total, done = torch.zeros(2), []
threading.Thread(target=lambda: done.append(total.add_(1))).start()
while time.sleep(0.01) or not done:
    pass
time.sleep(0)
total.mul_(2)  # here
""",
    "thread outside threading": """
import _thread
done = queue.SimpleQueue()
_thread.start_new_thread(lambda: done.put(torch.rand(2)), ())  # here
learn(done.get())
""",
}


@pytest.mark.parametrize("name", GUILTY)
def test_is_reported_at_its_line(tmp_path, name):
    reason, body = GUILTY[name]
    assert_reported(tmp_path, body, reason)


@pytest.mark.parametrize("name", INNOCENT)
def test_innocent_program_is_left_alone(tmp_path, name):
    assert_silent(tmp_path, INNOCENT[name])


@pytest.mark.parametrize("name", SUSPECTED)
def test_suspicion_is_only_a_warning(tmp_path, name):
    assert_warned(tmp_path, SUSPECTED[name])


def test_strict_mode_raises_on_the_main_thread(tmp_path):
    with pytest.raises(RuntimeError, match=r"written by several threads.*strict mode refuses"):
        run_program(tmp_path, GUILTY["tensor under a lock"][1], strict=True)
