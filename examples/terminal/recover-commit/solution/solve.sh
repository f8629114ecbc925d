#!/bin/bash
git cherry-pick "$(git log --walk-reflogs --grep 'night ferry' --format=%H --max-count 1)"
