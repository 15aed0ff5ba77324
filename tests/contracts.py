"""A contract for import-linter, whose own wildcards cannot say "starts with an underscore"."""

from importlinter import Contract, ContractCheck, fields, output


class PrivateModules(Contract):
    """The `source_packages` import no module of another package that has an underscore at the start of a name."""

    source_packages = fields.ListField(subfield=fields.StringField())

    def check(self, graph, verbose):
        importers = [module for module in graph.modules if module.partition(".")[0] in self.source_packages]
        broken = [
            f"{importer} -> {imported}"
            for importer in sorted(importers)
            for imported in graph.find_modules_directly_imported_by(importer)
            if "._" in imported and imported.partition(".")[0] != importer.partition(".")[0]
        ]
        return ContractCheck(kept=not broken, metadata={"broken": broken})

    def render_broken_contract(self, check):
        for line in check.metadata["broken"]:
            output.print_error(line)
