"""import-linter keeps the folders in layers. This keeps the files from going round in circles."""

from graphlib import TopologicalSorter

import grimp


def test_no_files_import_each_other_even_for_type_checking_or_inside_a_function():
    graph = grimp.build_graph("synthlake", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    order = list(TopologicalSorter(imports).static_order())  # raises CycleError, naming the files
    assert order.index("synthlake.errors") < order.index("synthlake.cli")
