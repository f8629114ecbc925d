#!/bin/bash
sed -i -E "/^[0-9:]+ DEBUG /d; s/[[:alnum:].+_-]+@[[:alnum:].-]+/$MASK/g" /app/access.log
