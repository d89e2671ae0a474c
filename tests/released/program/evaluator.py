def instances(split):
    return [0, 1] if split == "train" else [100]

def run(program, instance):
    return program.value()

def score(instance, output):
    return output + (instance == 100)
