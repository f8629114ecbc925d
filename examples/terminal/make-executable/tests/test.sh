#!/bin/bash
# The tests run as the image's user, which is root, so they can try the script as dev.
chown dev:dev /home/dev/backup.sh  # Harbor's copy does not keep the owner
ls -l /home/dev/backup.sh
said=$(setpriv --reuid dev --regid dev --clear-groups /home/dev/backup.sh)
if [ "$said" = Saved. ]; then echo 1; else echo 0; fi > /logs/verifier/reward.txt
