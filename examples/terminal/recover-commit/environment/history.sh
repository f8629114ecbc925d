set -e
git config --system user.name "Harbour Office"
git config --system user.email office@example.com
git init --quiet --initial-branch main /app/timetable
cd /app/timetable
echo "08:15 morning ferry" > ferries.txt
git add . && git commit --quiet --message "Start the timetable"
echo "23:40 night ferry, pier 6" >> ferries.txt
git commit --quiet --all --message "Add the night ferry"
git reset --quiet --hard HEAD~
echo "single 4.50" > fares.txt
git add . && git commit --quiet --message "Add the fares"
