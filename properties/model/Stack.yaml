members: ~  # chosen by the data's size, and by whether it has times and repeats
candidates: 100
