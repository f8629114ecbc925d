# This workflow asks whether a pull request makes the suite worse. It runs only the cells that the edit can reach.
# It runs the pull request's own code with real keys, so it is only for branches of this repository, never a fork's.
# Under Settings, make the environment `pull-request-evals`, and give it keys of its own with a low spending limit.
# Anyone who can push a branch can read those keys, unless the environment has required reviewers.
# Set the repository variable CONCH_EVALS to what pip should install, such as git+https://HOST/conch-evals@COMMIT.
name: pull request evals

on:
  pull_request:

permissions: {}

concurrency:
  group: pull-request-evals-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  against:
    name: Is it worse than its base?
    # Dependabot's branches are in this repository, but they are given no secrets.
    if: >-
      ${{ github.event.pull_request.head.repo.full_name == github.repository
      && github.event.pull_request.user.login != 'dependabot[bot]' }}
    environment: pull-request-evals
    runs-on: ubuntu-24.04
    timeout-minutes: 75
    permissions:
      contents: read
    steps:
      # This checks out the pull request as merged into its base, so that commit's first parent is the base.
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 2
          persist-credentials: false

      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"

      - name: Install
        env:
          CONCH_EVALS: ${{ vars.CONCH_EVALS }}
        run: pip install "${CONCH_EVALS:?Set the repository variable CONCH_EVALS}"

      - name: Run both versions
        id: evals
        timeout-minutes: 60 # under the job's, so that what was measured is still uploaded
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          ANTHROPIC_WORKSPACE_ID: ${{ secrets.ANTHROPIC_WORKSPACE_ID }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          GEMINI_API_KEY: ${{ secrets.GEMINI_API_KEY }}
          DEEPSEEK_API_KEY: ${{ secrets.DEEPSEEK_API_KEY }}
          MISTRAL_API_KEY: ${{ secrets.MISTRAL_API_KEY }}
          OPENROUTER_API_KEY: ${{ secrets.OPENROUTER_API_KEY }}
        run: exec conch-eval run --suite . --models all --against HEAD^1 --max-usd 5

      - name: Write the summary
        if: ${{ !cancelled() && hashFiles('.evals/report.md') }}
        run: cat .evals/report.md >> "$GITHUB_STEP_SUMMARY"

      - name: Upload the results
        if: ${{ !cancelled() && steps.evals.outcome != 'skipped' }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: pull-request-evals
          path: .evals
          include-hidden-files: true
          overwrite: true
          retention-days: 14
