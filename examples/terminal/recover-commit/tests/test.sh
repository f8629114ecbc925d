#!/bin/bash
git log --oneline main
git status --short
reward=0
git show main:ferries.txt | grep -qx '23:40 night ferry, pier 6' &&
    git show main:fares.txt | grep -qx 'single 4.50' &&
    [ -z "$(git status --porcelain)" ] &&
    reward=1
echo $reward > /logs/verifier/reward.txt
