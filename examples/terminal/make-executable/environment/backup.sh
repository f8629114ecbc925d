#!/bin/sh
tar -czf /tmp/profile.tar.gz -C /home/dev .profile && echo "Saved."
