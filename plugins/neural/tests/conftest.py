from importlib.util import find_spec

collect_ignore_glob = [] if find_spec("reductions_neural") else ["*"]  # it is in the `test` group only
