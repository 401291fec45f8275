default_install_hook_types: [pre-commit, pre-push]
repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff, mypy and import-linter
        entry: scripts/lint
        language: system
        types: [python]
        stages: [pre-commit]
        pass_filenames: false
      - id: test
        name: tests
        entry: scripts/test
        language: system
        pass_filenames: false
        stages: [pre-push]
