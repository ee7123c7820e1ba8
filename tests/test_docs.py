"""The recipes in docs/clients.md run as they are written."""

import re
from pathlib import Path

import pytest
from harness import run_gateway

PAGE = (Path(__file__).parent.parent / "docs/clients.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.parametrize("recipe", blocks("python"), ids=lambda recipe: recipe.split()[1])
def test_a_recipe_prints_the_models_answers(recipe, sim, tmp_path, capsys):
    vendors = {"openai": "OPENAI", "anthropic": "ANTHROPIC", "google": "GEMINI"}
    config = blocks("toml")[0] + "".join(f"[providers.{name}]\nbase_url = '{sim.url}'\n" for name in vendors)
    with run_gateway(tmp_path, None, config, {f"{name}_API_KEY": "key" for name in vendors.values()}) as url:
        exec(recipe.replace("http://127.0.0.1:4545", url), {})
    assert capsys.readouterr().out.count("You said: Hello") == recipe.count("print(")
