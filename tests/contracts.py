"""Import-linter contracts that need no list of modules, so a new one is covered at once."""

import graphlib

from importlinter import Contract, ContractCheck, fields, output


class SeparateFolders(Contract):
    """Within `container`, only a folder itself imports its modules. Loose modules are shared."""

    container = fields.StringField()
    shared = fields.SetField(subfield=fields.StringField())

    def check(self, graph, verbose):
        everyone = graph.find_descendants(self.container)
        trespasses = []
        for folder in graph.find_children(self.container) - self.shared:
            if inside := graph.find_descendants(folder):
                inside |= {folder}
                trespasses += [
                    f"{importer} -> {module}"
                    for module in inside
                    for importer in graph.find_modules_that_directly_import(module)
                    if importer in everyone - inside
                ]
        return ContractCheck(kept=not trespasses, metadata={"trespasses": sorted(trespasses)})

    def render_broken_contract(self, check):
        for trespass in check.metadata["trespasses"]:
            output.print_error(trespass)


class NoCircles(Contract):
    """No module imports itself through others, inside functions and for typing included."""

    excepted = fields.SetField(subfield=fields.StringField())

    def check(self, graph, verbose):
        imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
        for importer, imported in (each.split(" -> ") for each in self.excepted):
            imports[importer] = imports[importer] - {imported}
        try:
            graphlib.TopologicalSorter(imports).prepare()
        except graphlib.CycleError as error:
            return ContractCheck(kept=False, metadata={"circle": error.args[1][::-1]})
        return ContractCheck(kept=True)

    def render_broken_contract(self, check):
        output.print_error(" -> ".join(check.metadata["circle"]))
