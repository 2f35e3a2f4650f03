"""An import-linter contract that needs no list of actors, so a new one is covered at once."""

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
