"""Import rules that import-linter's contracts cannot express."""

from graphlib import TopologicalSorter

import grimp


def test_modules_have_no_import_cycle():
    graph = grimp.build_graph("app", "bridges", "domain", "tables", "topologies", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    # A cycle raises CycleError, which lists its modules. Deferred imports count too.
    assert set(TopologicalSorter(imports).static_order()) == graph.modules
