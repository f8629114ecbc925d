# This workflow holds real keys, so it never runs for a pull request or in a fork, and one step alone has them.
# Under Settings, make the environment `evals`, limit it to your default branch, and keep the keys as its secrets.
# A secret of the repository can be read from any branch.
# Set the repository variable CONCH_EVALS to what pip should install, such as git+https://HOST/conch-evals@COMMIT.
name: evals

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
    inputs:
      images:
        description: Upload the run's images, for repro. They take over 370 MB.
        type: boolean
        default: false

permissions: {}

concurrency:
  group: evals
  cancel-in-progress: false

jobs:
  evals:
    name: Run the suite
    if: >-
      ${{ !github.event.repository.fork && (github.event_name == 'schedule'
      || github.ref == format('refs/heads/{0}', github.event.repository.default_branch)) }}
    environment: evals
    runs-on: ubuntu-24.04
    timeout-minutes: 150
    permissions:
      contents: read
      actions: read # the last run's artifact
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false

      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"

      - name: Install, and build the images
        env:
          CONCH_EVALS: ${{ vars.CONCH_EVALS }}
        run: |
          pip install "${CONCH_EVALS:?Set the repository variable CONCH_EVALS}"
          conch-eval build --suite . --models all

      # A fork's pull request can upload an artifact of any name, so only this repository's own count.
      - name: Fetch the last run, as the baseline
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          run=$(gh api "repos/$GITHUB_REPOSITORY/actions/artifacts?name=evals&per_page=100" --jq '
            [.artifacts[] | select(.workflow_run | .head_branch == env.GITHUB_REF_NAME and .head_repository_id == .repository_id)]
              | (map(select(.expired | not).workflow_run.id) | max) // (if length > 0 then "expired" else "" end)')
          if [[ $run == expired && $GITHUB_EVENT_NAME == schedule ]]; then
            echo "::error::The last run's results have expired. Start a new history: run this workflow by hand."
            exit 1
          elif [[ $run && $run != expired ]]; then
            gh run download "$run" --name evals --dir "$RUNNER_TEMP/last"
          else
            echo "::warning::No baseline was found, so this run can find no regression."
          fi
          if [[ -f $RUNNER_TEMP/last/latest.json ]]; then # a first run that was cut off may have left none
            install -D "$RUNNER_TEMP/last/latest.json" .evals/latest.json
          fi

      - name: Run the evals
        id: evals
        timeout-minutes: 120 # under the job's, so that what was measured is still uploaded
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          ANTHROPIC_WORKSPACE_ID: ${{ secrets.ANTHROPIC_WORKSPACE_ID }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          GEMINI_API_KEY: ${{ secrets.GEMINI_API_KEY }}
          DEEPSEEK_API_KEY: ${{ secrets.DEEPSEEK_API_KEY }}
          MISTRAL_API_KEY: ${{ secrets.MISTRAL_API_KEY }}
          OPENROUTER_API_KEY: ${{ secrets.OPENROUTER_API_KEY }}
        # With a seed that changes, a night of hard values looks like a fall of every model.
        run: exec conch-eval run --suite . --models all --seed 0

      - name: Write the summary
        if: ${{ !cancelled() && hashFiles('.evals/report.md') }}
        run: cat .evals/report.md >> "$GITHUB_STEP_SUMMARY"

      - name: Upload the results
        if: ${{ !cancelled() && steps.evals.outcome != 'skipped' }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: evals
          path: .evals
          include-hidden-files: true
          overwrite: true

      # The images are large. A regression that still stands had its own uploaded by the run that confirmed it.
      - name: Save the images, if asked or for a new regression
        id: images
        if: ${{ !cancelled() && hashFiles('.evals/report.md') }}
        env:
          IMAGES: ${{ inputs.images == true }}
        run: |
          wanted=$(jq --argjson asked "$IMAGES" '
            .id as $run | .image != null
              and ($asked or any(.review.tracks[]?.since, .review.falls[]?.confirmed; . == $run))' .evals/latest.json)
          if [[ $wanted == true ]]; then
            conch-eval build --suite . --run latest --save "$RUNNER_TEMP/images.tar"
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
