site_name: Forkflow
site_description: Durable asyncio workflows on PostgreSQL that you can fork from any step
strict: true  # a warning fails the build

validation:
  links:
    not_found: warn
    anchors: warn
    absolute_links: warn
    unrecognized_links: warn
  nav:
    not_found: warn
    omitted_files: warn

not_in_nav: /repository/

hooks:
  - tests/site_links.py

theme:
  name: material
  font: false  # fonts would be fetched from another site
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight, toc.follow]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences:
      custom_fences:
        - { name: mermaid, class: mermaid, format: !!python/name:pymdownx.superfences.fence_code_format "" }
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }  # the anchors that GitHub makes

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [engine, workers, console]
          options:
            docstring_options: { warn_missing_types: false, warn_unknown_params: false, returns_named_value: false }
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            overloads_only: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Home: index.md
  - Tutorial:
      - Quickstart: quickstart.md
  - Guides to building:
      - Writing workflows: workflows.md
      - Effects: effects.md
      - Sleep and timeouts: time.md
      - Sagas: sagas.md
      - Child workflows: children.md
      - Messages and progress: messages.md
      - Endless workflows: continuing.md
      - Transactions: transactions.md
      - Queues: queues.md
      - Schedules: schedules.md
      - Resources: resources.md
      - Middleware: middleware.md
      - Testing: testing.md
  - Guides to other tools:
      - Django: django.md
      - FastAPI: fastapi.md
      - Agents: agents.md
      - Coming from Celery: from-celery.md
      - Coming from DBOS: from-dbos.md
  - Guides to operating:
      - Recovering from failures: recovery.md
      - Repairing wrong results: repairing.md
      - Versions and deploys: versions.md
      - Running in production: production.md
      - Your PostgreSQL: postgresql.md
      - Dashboard: dashboard.md
      - Observability: observability.md
      - Alerts: alerts.md
  - Explanations:
      - How replay works: replay.md
      - How a fork is cut: cut.md
      - How the ledger works: ledger.md
      - Guarantees: guarantees.md
      - Architecture: architecture.md
  - Reference:
      - API reference: reference.md
      - Forking: forking.md
      - Values: values.md
      - Command line: command-line.md
      - Local database: local-database.md
      - Performance: performance.md
      - Glossary: glossary.md
