"""How a file names its XML schema, by which MATSim knows the version of its format."""

_NAMESPACE = "http://www.matsim.org/files/dtd"
_INSTANCE = 'xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"'


def schema_attributes(schema: str, *, in_namespace: bool = True) -> str:
    """The text for the root's opening tag. `schema` is a name such as "counts_v2"."""
    location = f"{_NAMESPACE}/{schema}.xsd"
    if in_namespace:
        return f'xmlns="{_NAMESPACE}" {_INSTANCE} xsi:schemaLocation="{_NAMESPACE} {location}"'
    return f'{_INSTANCE} xsi:noNamespaceSchemaLocation="{location}"'
