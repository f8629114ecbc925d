#!/bin/bash
chmod u+x backup.sh
