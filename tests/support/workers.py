"""The agent's and the worker's part in a trial, both in the test's own process."""

import pickle
import threading

from django import db

from benchmarks.agent import execution
from benchmarks.agent.uploader import UPLOAD_SECONDS, Uploader
from benchmarks.background.periodic import attempt
from benchmarks.runner.trial import run_trial


def execute_trial(trial_id, uploading=True):
    """The uploader borrows this thread's connection, which may be in the hosts' role."""
    uploader = Uploader()

    def upload(done, connection):
        db.connections[db.DEFAULT_DB_ALIAS] = connection
        while uploading and not done.wait(UPLOAD_SECONDS):
            attempt("The uploader", uploader.upload)

    def run(plan, engine, spool):
        done, connection = threading.Event(), db.connections[db.DEFAULT_DB_ALIAS]
        connection.inc_thread_sharing()
        (thread := threading.Thread(target=upload, args=[done, connection])).start()
        try:
            return _sent(run_trial(_sent(plan), engine, spool))
        finally:
            done.set()
            thread.join()
            connection.dec_thread_sharing()

    execution.execute_trial(trial_id, run, uploader)


def _sent(value):
    """As it arrives over the link between an agent and its worker."""
    return pickle.loads(pickle.dumps(value))
