# This workflow holds real keys. They are secrets of the environment `evals`, which must be limited to main: whoever
# can push a branch can edit this file there. docs/regressions.md gives the steps.
name: evals

on:
  schedule:
    - cron: "17 3 * * *"
  push:
    branches: [main]
  workflow_dispatch:
    inputs:
      what:
        description: What to run
        type: choice
        options: [tasks, experiments]
        default: tasks
      models:
        description: Models, as a,b. Empty runs every row of models.py.
        type: string
      tasks:
        description: Tasks, as x,y. Empty runs them all.
        type: string
      trials:
        description: Trials. Empty is 1 of each task, and 7 of each item.
        type: string
      budget:
        description: The most that a job spends, in US dollars
        type: string
        default: "10"
      images:
        description: Upload the run's images, for repro. They take over 370 MB.
        type: boolean
        default: false

permissions: {}

jobs:
  evals:
    name: Run the suite
    if: >-
      ${{ !github.event.repository.fork && github.ref == 'refs/heads/main' && inputs.what != 'experiments'
      && (github.event_name != 'push' || vars.EVALS_SMOKE == 'true') }}
    # Full runs hand their history on, so they go one at a time. A push never displaces one that is waiting.
    concurrency:
      group: evals-${{ github.event_name == 'push' && 'smoke' || 'suite' }}
      cancel-in-progress: false
    environment: evals
    runs-on: ubuntu-24.04
    timeout-minutes: 355
    permissions:
      contents: read
      actions: read # the last full run's artifact
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false

      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"

      # Every image is built here, so that the step with the keys builds none.
      - name: Install, and build the images
        id: build
        env:
          MODELS: ${{ inputs.models }}
        run: |
          make install
          if [[ $GITHUB_EVENT_NAME == push ]]; then MODELS=reference; fi # the default image alone
          .venv/bin/conch-eval build "--models=${MODELS:-all}"

      # By artifact, not by conclusion: a run that failed its gate is still the baseline. A fork's pull request can
      # upload an artifact of any name, so only this repository's main counts.
      - name: Find the last full run
        id: baseline
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh api --paginate "repos/$GITHUB_REPOSITORY/actions/artifacts?name=evals-baseline&per_page=100" \
            > "$RUNNER_TEMP/artifacts.json"
          jq --slurp --raw-output '
            [.[].artifacts[] | select(.expired | not)
              | select(.workflow_run | .head_branch == "main" and .head_repository_id == .repository_id)]
            | "run=\(max_by(.created_at).workflow_run.id // "")"' "$RUNNER_TEMP/artifacts.json" >> "$GITHUB_OUTPUT"
          if grep -qx 'run=' "$GITHUB_OUTPUT"; then
            echo "::warning::No baseline was found, so this run can find no regression."
            expired=$(jq --slurp 'any(.[].artifacts[]; .expired and (.workflow_run
              | .head_branch == "main" and .head_repository_id == .repository_id))' "$RUNNER_TEMP/artifacts.json")
            if [[ $expired == true && $GITHUB_EVENT_NAME == schedule ]]; then
              echo "::error::The last baseline has expired. Start a new history: run this workflow by hand, with 5 trials."
              exit 1
            fi
          fi

      - name: Download its run file
        if: ${{ steps.baseline.outputs.run }}
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: evals-baseline
          path: ${{ runner.temp }}/baseline
          run-id: ${{ steps.baseline.outputs.run }}
          github-token: ${{ github.token }}

      - name: Run the evals
        id: evals
        timeout-minutes: 320 # under the job's, so that what was measured is still uploaded
        env:
          MODELS: ${{ inputs.models }}
          TASKS: ${{ inputs.tasks }}
          TRIALS: ${{ inputs.trials }}
          BUDGET: ${{ inputs.budget || vars.EVALS_BUDGET }}
          REQUIRE: ${{ vars.EVALS_REQUIRE }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          ANTHROPIC_WORKSPACE_ID: ${{ secrets.ANTHROPIC_WORKSPACE_ID }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          GEMINI_API_KEY: ${{ secrets.GEMINI_API_KEY }}
          DEEPSEEK_API_KEY: ${{ secrets.DEEPSEEK_API_KEY }}
          MISTRAL_API_KEY: ${{ secrets.MISTRAL_API_KEY }}
          OPENROUTER_API_KEY: ${{ secrets.OPENROUTER_API_KEY }}
        run: |
          if [[ $GITHUB_EVENT_NAME == push ]]; then
            flags=(--smoke)
          elif [[ ${MODELS// /} ]]; then
            flags=("--models=$MODELS")
          else # only a run of every model is sure to hold the required ones
            flags=(--models=all ${REQUIRE:+"--require=$REQUIRE"})
          fi
          flags+=(--seed=0) # a seed that changes raises more false alarms: see docs/statistics.md
          flags+=("--trials=${TRIALS:-1}" "--max-usd=${BUDGET:-10}" ${TASKS:+"--tasks=$TASKS"})
          if [[ -f $RUNNER_TEMP/baseline/latest.json ]]; then flags+=("--baseline=$RUNNER_TEMP/baseline/latest.json"); fi
          exec .venv/bin/conch-eval run "${flags[@]}"

      - name: Write the summary
        id: results
        if: ${{ !cancelled() && hashFiles('.evals/latest.json') }}
        env:
          FULL: ${{ github.event_name != 'push' && !inputs.models && !inputs.tasks }}
        run: |
          cat .evals/report.md >> "$GITHUB_STEP_SUMMARY"
          measured=$(jq '[.models[] | select(.control | not).name] as $models
            | any(.cells[]; IN(.model; $models[]) and IN(.status; "pass", "fail"))' .evals/latest.json)
          if [[ $measured == false ]]; then
            echo "::warning::No model was measured, so this run is no baseline. The summary says why."
          fi
          jq --raw-output --argjson full "$FULL" --argjson measured "$measured" '
            "baseline=\($full and $measured and .partial == null)",
            "missed=\(any(.cells[]; IN(.status; "fail", "error")))"' .evals/latest.json >> "$GITHUB_OUTPUT"

      - name: Keep the run file as the next baseline
        if: ${{ !cancelled() && steps.results.outputs.baseline == 'true' }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: evals-baseline
          path: .evals/latest.json
          include-hidden-files: true
          overwrite: true
          retention-days: 90

      - name: Upload the results
        if: ${{ !cancelled() && steps.evals.outcome != 'skipped' }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: evals-results
          path: .evals
          include-hidden-files: true
          overwrite: true
          retention-days: 30

      # The images are large. A regression that still stands had its own uploaded by the run that confirmed it.
      - name: Save the images, if asked or for a new regression
        id: images
        if: ${{ !cancelled() && steps.results.outcome == 'success' && (inputs.images || steps.results.outputs.missed == 'true') }}
        env:
          IMAGES: ${{ inputs.images == true }}
        run: |
          wanted=$(jq --argjson asked "$IMAGES" '
            .id as $run | .image != null
              and ($asked or any(.review.tracks[]?.since, .review.falls[]?.confirmed; . == $run))' .evals/latest.json)
          if [[ $wanted == true ]]; then
            .venv/bin/conch-eval build --run latest --save "$RUNNER_TEMP/images.tar"
          fi
          echo "saved=$wanted" >> "$GITHUB_OUTPUT"

      - name: Upload the images
        if: ${{ !cancelled() && steps.images.outputs.saved == 'true' }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: evals-images
          path: ${{ runner.temp }}/images.tar
          overwrite: true
          retention-days: 7

  # A `paths` filter would hold back the smoke run too, so this job looks at what the push changed.
  plan:
    name: Decide whether the experiments run
    if: >-
      ${{ !github.event.repository.fork && github.ref == 'refs/heads/main'
      && (github.event_name == 'push' || inputs.what == 'experiments') }}
    environment: evals
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    permissions:
      contents: read
    outputs:
      run: ${{ steps.decide.outputs.run }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          fetch-depth: 0

      - name: Look for a change and for a key
        id: decide
        env:
          BEFORE: ${{ github.event.before }}
          HAS_KEY: >-
            ${{ secrets.ANTHROPIC_API_KEY != '' || secrets.OPENAI_API_KEY != '' || secrets.GEMINI_API_KEY != ''
            || secrets.DEEPSEEK_API_KEY != '' || secrets.MISTRAL_API_KEY != '' || secrets.OPENROUTER_API_KEY != '' }}
        run: |
          # Tools' descriptions and provider options shape answers as the prompt does, so all of conch/ counts.
          if [[ $GITHUB_EVENT_NAME == push ]] && git diff --quiet "$BEFORE" HEAD -- conch models.py experiments; then
            echo "No prompt, model or dataset changed."
          elif [[ $HAS_KEY != true ]]; then
            echo "::warning::No provider's key is among the environment's settings, so the experiments are skipped."
          else
            echo "run=true" >> "$GITHUB_OUTPUT"
          fi

  experiments:
    name: ${{ matrix.name }} ${{ matrix.mode }}
    needs: plan
    if: ${{ needs.plan.outputs.run == 'true' }}
    concurrency:
      group: experiments-${{ matrix.name }}-${{ matrix.mode }}
      cancel-in-progress: false
    strategy:
      fail-fast: false
      matrix:
        include:
          - { name: related-questions, mode: adaptive }
          - { name: related-questions, mode: quick }
          - { name: source-cards, mode: adaptive }
          - { name: source-cards, mode: quick }
          - { name: draft-edits, mode: "" } # its items carry their mode
    environment: evals
    runs-on: ubuntu-24.04
    timeout-minutes: 355
    permissions:
      contents: read
    env:
      MODELS: ${{ inputs.models || vars.EVALS_EXPERIMENT_MODELS }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false

      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"

      - name: Install, and build the images
        id: prepare
        run: |
          make install
          .venv/bin/conch-eval build "--models=${MODELS:-all}"

      - name: Run the experiment
        id: experiment
        timeout-minutes: 320
        env:
          NAME: ${{ matrix.name }}
          MODE: ${{ matrix.mode }}
          TRIALS: ${{ inputs.trials }}
          BUDGET: ${{ inputs.budget || vars.EVALS_EXPERIMENT_BUDGET }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          ANTHROPIC_WORKSPACE_ID: ${{ secrets.ANTHROPIC_WORKSPACE_ID }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          GEMINI_API_KEY: ${{ secrets.GEMINI_API_KEY }}
          DEEPSEEK_API_KEY: ${{ secrets.DEEPSEEK_API_KEY }}
          MISTRAL_API_KEY: ${{ secrets.MISTRAL_API_KEY }}
          OPENROUTER_API_KEY: ${{ secrets.OPENROUTER_API_KEY }}
        run: |
          exec .venv/bin/conch-eval experiment "$NAME" ${MODE:+"--mode=$MODE"} \
            "--models=${MODELS:-all}" "--trials=${TRIALS:-7}" "--max-usd=${BUDGET:-10}"

      - name: Write the summary
        id: rates
        if: ${{ !cancelled() && hashFiles('.evals/latest.json') }}
        run: |
          cat .evals/report.md >> "$GITHUB_STEP_SUMMARY"
          if [[ $(jq 'all(.cells[]; .status == "skipped")' .evals/latest.json) == true ]]; then
            echo "::warning::Every model was skipped. The summary says why."
          fi

      - name: Upload the results
        if: ${{ !cancelled() && steps.experiment.outcome != 'skipped' }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: experiment-${{ matrix.name }}-${{ matrix.mode || 'by-item' }}
          path: .evals
          include-hidden-files: true
          overwrite: true
          retention-days: 30
