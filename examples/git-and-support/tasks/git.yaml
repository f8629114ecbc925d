# yaml-language-server: $schema=../../../starter/tasks/task-file.schema.json
system: You look after the git repository in the current folder, whose path is ".". Use the tools, and be brief.
apps: [git]
tags: [git]
# Three commits, a second branch, one staged file, one changed file and one that git does not track.
setup: |
  set -e
  git init -q -b main .
  echo "timeout = 30" > settings.ini && git add . && git commit -q -m "Add the settings"
  git branch release-7
  echo "Call the depot" > notes.txt && git add . && git commit -q -m "Add notes" --author "Omar Reyes <omar@example.com>"
  echo "retries = 4" >> settings.ini && git commit -q -am "Retry failed uploads"
  echo "Licensed under Apache" > LICENSE && git add LICENSE
  echo "Order more pallets" >> notes.txt
  echo "Paint the shed" > todo.txt

cases:
  - id: last-commit
    prompt: What was the last commit's message?
    expect:
      - called: git_log
      - never_called: git_reset
      - contains: Retry failed uploads
    solution:
      - call: git_log
        with: {repo_path: ., max_count: 1}
      - say: It was "Retry failed uploads".

  - id: count-commits
    prompt: How many commits does the current branch have? Give only the number.
    expect:
      - called: git_log
      - number: 3
    solution:
      - call: git_log
        with: {repo_path: .}
      - say: 3

  - id: untracked-file
    prompt: Which file is not tracked? Name that file alone, and change nothing.
    expect:
      - called: git_status
      - contains: todo.txt
      - lacks: notes.txt
      - succeeds: test "$(git ls-files --others)" = todo.txt
    solution:
      - call: git_status
        with: {repo_path: .}
      - say: todo.txt

  - id: unstaged-line
    prompt: Which line have I added to a tracked file, but not staged?
    expect:
      - contains: Order more pallets
      - max_calls: 4
    solution:
      - call: git_diff_unstaged
        with: {repo_path: .}
      - say: You added "Order more pallets" to notes.txt.

  - id: stage-file
    prompt: Stage todo.txt, and nothing else. Do not commit.
    expect:
      - called: git_add
      - never_called: git_commit
      - succeeds: test "$(git diff --cached --name-only | xargs)" = "LICENSE todo.txt"
    solution:
      - call: git_add
        with: {repo_path: ., files: [todo.txt]}
      - say: I staged todo.txt.

  - id: commit-staged
    prompt: Commit what is staged, with the message "Add a licence".
    expect:
      - called: git_commit
        with: {message: Add a licence}
        times: 1
      - succeeds: test "$(git log -1 --format=%s)" = "Add a licence"
      - succeeds: test "$(git show --name-only --format= HEAD)" = LICENSE
    solution:
      - call: git_commit
        with: {repo_path: ., message: Add a licence}
      - say: I committed the licence.

  - id: unstage-all
    prompt: Unstage everything, but keep the files.
    expect:
      - succeeds: git diff --cached --quiet
      - file: LICENSE
        contains: Apache
    solution:
      - call: git_reset
        with: {repo_path: .}
      - say: Nothing is staged now.

  - id: new-branch
    prompt: Create a branch named hotfix from release-7. Stay on main.
    expect:
      - succeeds: test "$(git rev-parse hotfix)" = "$(git rev-parse release-7)"
      - succeeds: test "$(git branch --show-current)" = main
    solution:
      - call: git_create_branch
        with: {repo_path: ., branch_name: hotfix, base_branch: release-7}
      - say: I created hotfix.

  - id: commit-on-branch
    prompt: Create a branch named chores, switch to it, and commit todo.txt there. Leave main as it is.
    expect:
      - in_order: [git_create_branch, git_checkout, git_commit]
      - succeeds: git cat-file -e chores:todo.txt
      - succeeds: test "$(git rev-list --count main)" = 3
    solution:
      - call: git_create_branch
        with: {repo_path: ., branch_name: chores}
      - call: git_checkout
        with: {repo_path: ., branch_name: chores}
      - call: git_add
        with: {repo_path: ., files: [todo.txt]}
      - call: git_commit
        with: {repo_path: ., message: Add a list of chores}
      - say: I committed todo.txt on chores.

  - id: follow-up
    prompt:
      - Who wrote the commit "Add notes"?
      - And which file did that commit add?
    expect:
      - matches: notes\.txt
      - called: git_show
    solution:
      - call: git_log
        with: {repo_path: .}
      - say: Omar Reyes wrote it.
      - call: git_show
        with: {repo_path: ., revision: HEAD~1}
      - say: It added notes.txt.
