from importlib import import_module
from pathlib import Path

from django.apps import apps

from benchmarks import migrations
from benchmarks.models.catalogue import Stack, add_shipped_stacks, shipped_stacks


def test_labs_copies_of_older_stacks_learn_their_python(db):
    add_shipped_stacks()
    bounded = [stack for stack in Stack.objects.all() if "python<" in str(stack.local_recipe)]
    for stack in bounded:
        stack.local_recipe = stack.docker_recipe = {"pip": list(stack.recipe("local").packages)}
        stack.save()
    [file] = Path(migrations.__file__).parent.glob("*_python_of_older_stacks.py")
    import_module(f"{migrations.__name__}.{file.stem}").name_python(apps, None)
    assert len(bounded) == 5
    for name, fields in shipped_stacks().items():
        stack = Stack.objects.get(name=name)
        assert (stack.local_recipe, stack.docker_recipe) == (
            fields["local_recipe"],
            fields["docker_recipe"],
        )
