"""The thread pools whose jobs are linked to the calls that submit them."""

# For each module, its pool and the method whose first argument is the job's function.
THREAD_POOLS = {
    "concurrent.futures.thread": ("ThreadPoolExecutor", "submit"),
    "anyio._backends._asyncio": ("AsyncIOBackend", "run_sync_in_worker_thread"),
    "asgiref.current_thread_executor": ("CurrentThreadExecutor", "submit"),
    "gevent.threadpool": ("ThreadPool", "spawn"),
}
